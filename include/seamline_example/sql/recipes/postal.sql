-- ZIP+4 if both parts are there, else the ZIP. Leading zeros that a spreadsheet dropped come back.
SELECT id,
  CASE WHEN trim(zip) RLIKE '^[0-9]{3,5}$' THEN concat_ws('-',
    lpad(trim(zip), 5, '0'),
    CASE WHEN trim(plus4) RLIKE '^[0-9]{1,4}$' THEN nullif(lpad(trim(plus4), 4, '0'), '0000') END)
  WHEN trim(zip) NOT IN ('', '(NULL)') THEN trim(zip)
  END AS postal
FROM contacts
