-- "US-Winston-Salem, NC" or "US|Boston/MA". Only the first and last separators count, so a city keeps its hyphen.
WITH parsed AS (
  SELECT id, regexp_extract_all(location, '[^-|/,]+', 0) AS parts,
    regexp_extract(location, '^[^-|/,]+[-|/,](.+)[-|/,][^-|/,]+$', 1) AS middle
  FROM contacts
)
SELECT id,
  trim(try_element_at(parts, 1)) AS country,
  nullif(trim(middle), '') AS city,
  if(size(parts) > 2, trim(try_element_at(parts, -1)), NULL) AS state
FROM parsed
