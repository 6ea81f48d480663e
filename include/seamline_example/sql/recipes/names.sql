-- "Mary van der Berg" and "van der Berg, Mary" both give Mary and van der Berg. Titles and suffixes are dropped.
WITH bare AS (
  SELECT id, trim(regexp_replace(regexp_replace(trim(full_name), r'\s+', ' '),
    r'(?i)^(mr|mrs|ms|miss|dr)\.? |,? (jr|sr|ii|iii|iv)\.?$', '')) AS name
  FROM contacts
)
SELECT id,
  nullif(trim(if(contains(name, ','), split_part(name, ',', 2), split_part(name, ' ', 1))), '') AS given_name,
  nullif(trim(if(contains(name, ','), split_part(name, ',', 1), regexp_extract(name, ' (.*)', 1))), '') AS surname
FROM bare
