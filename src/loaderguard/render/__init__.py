"""Results and reports as text, HTML, Markdown, JUnit XML and scripts. Plain data goes in."""
