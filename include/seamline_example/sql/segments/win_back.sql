-- Good customers who have not ordered for 90 days.
SELECT person_id, given_name, surname, email, lifetime_value
FROM customer_360
WHERE email IS NOT NULL
  AND lifetime_value >= 150
  AND last_order_datetime < date_sub(current_date(), 90)
