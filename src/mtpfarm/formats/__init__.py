"""What is stored: archives, manifests, reports, the signed index, and keys."""
