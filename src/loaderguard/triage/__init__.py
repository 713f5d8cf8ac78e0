"""From results to bugs: shrinking, what a bug needs, what is inherited, and checks of scripts."""
