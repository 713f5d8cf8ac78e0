"""All that the host asks of Linux. What the subject needs too is in the top-level `linux/`."""
