"""Places that keep files: a folder, S3, GitHub Releases, and for reading, any web server."""
