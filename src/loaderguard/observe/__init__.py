"""Watches a process tree from outside: deadlock, idleness, spin, resources and stacks.

It knows no scenario. Every call to Linux is in `linux/`.
"""
