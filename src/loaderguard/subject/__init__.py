"""The side that runs in the target's interpreter: standard library only, Python 3.7 and up.

It must not change what it measures, so it starts no thread and keeps no descriptor, iterator,
batch or exception beyond what a step asks for.
"""
