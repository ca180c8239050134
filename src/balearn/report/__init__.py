"""Tables, statistics, figures and the page. Never imports torch."""
