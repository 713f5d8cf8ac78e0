"""The checkers of `loaderguard audit`. Each compares plays of the user's own loader.

There is no model of what such a loader should give. The same loader with no workers stands in.
"""
