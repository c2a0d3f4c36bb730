"""Charts, the HTML report and Markdown summaries."""
