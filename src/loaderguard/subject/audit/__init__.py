"""The subject of `loaderguard audit`: it plays steps on the user's own loader, not on a probe."""
