"""What a downloader runs: choose an archive, download it, and switch to it."""
