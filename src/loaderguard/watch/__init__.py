"""`loaderguard watch`: follows the user's own job from outside, with nothing put into it."""
