"""What a study is: settings, names, jobs, seeds and storage. Never imports torch."""
