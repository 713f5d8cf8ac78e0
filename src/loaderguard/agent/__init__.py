"""Records what a job's loaders deliver, from inside the job's own processes.

This code runs on Python 3.7 with the standard library alone, and it only looks: it starts no
thread, seeds nothing, keeps no batch and no descriptor, and calls none of the job's hooks.
`site/sitecustomize.py` starts it, and `hooks.py` is the file to read first.
"""
