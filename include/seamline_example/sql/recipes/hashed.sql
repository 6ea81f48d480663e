-- SHA-256 of the trimmed, lower-cased value, as ad platforms expect. A blank stays NULL, or all blanks would match.
SELECT id, sha2(nullif(lower(trim(email)), ''), 256) AS email_sha256
FROM contacts
