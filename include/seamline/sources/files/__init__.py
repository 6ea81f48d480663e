"""Files that other systems drop in a folder, a bucket or an SFTP server."""
