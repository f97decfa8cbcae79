"""What a maintainer runs: select the archives, sign and publish them, and write the page."""
