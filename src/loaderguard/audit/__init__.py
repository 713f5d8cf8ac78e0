"""`loaderguard audit`: plays the user's own loader with and without workers, and compares."""
