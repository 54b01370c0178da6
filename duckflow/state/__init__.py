"""What is stored about a build: fingerprints, their owners, checksums and caches."""
