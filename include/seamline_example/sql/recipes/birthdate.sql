-- A date from three columns. A zero, a two-digit year or 30 February gives NULL.
SELECT id, try_to_date(concat(trim(birth_year), '-', trim(birth_month), '-', trim(birth_day)), 'yyyy-M-d') AS birthdate
FROM contacts
