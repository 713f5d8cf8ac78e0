"""The process that runs a scenario, in the target's interpreter.

It must disturb the loader as little as it can. So it starts no thread, and it keeps no iterator,
batch or exception beyond what a step asks for.
"""
