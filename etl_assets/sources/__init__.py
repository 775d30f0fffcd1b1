"""Where deliveries come from: a folder, S3, SFTP or an HTTP API."""
