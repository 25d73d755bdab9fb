"""Results as people read them: letters, summaries, HTML pages and plots."""
