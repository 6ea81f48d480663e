# yaml-language-server: $schema=seamline.schema.json
name: $name
schedule: "0 2 * * *"
timezone: UTC

# Where files are dropped: a folder, or s3://CONNECTION@bucket/path, abfs://, gs://, sftp://.
couriers:
  office:
    url: drops

# A feed fills one table. `seamline draft FILE` proposes one from a sample.
feeds:
  customers:
    courier: office
    files: customers.csv             # or "{{day|format:'yyyy-MM-dd'}}/customers_*.csv.gz"
    load: truncate                   # each file is the whole table; `upsert` takes changes only
    key: [customer_id]
    columns:                         # tags say what a column means, so that records can be stitched
      customer_id: string
      first_name: {type: string, tag: given-name}
      last_name: {type: string, tag: surname}
      email: {type: string, tag: email}
      phone: {type: string, tag: phone}
      born: {type: date, tag: birthdate}

destinations:
  crm:
    url: out

# Any table can be exported, such as an audience that sql/segments/NAME.sql selects.
exports:
  everyone:
    table: customer_360
    destination: crm
    path: "{{day|format:'yyyy-MM-dd'}}/everyone.csv"
