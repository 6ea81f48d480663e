-- For a destination that refuses addresses with letters outside ASCII.
SELECT id, CASE WHEN trim(email) RLIKE r'^\p{ASCII}+$' THEN trim(email) END AS email
FROM contacts
