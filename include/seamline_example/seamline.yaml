# A retailer whose tills, web shop and loyalty scheme each keep their own list of customers.
name: retailer
schedule: "0 2 * * *"
timezone: America/New_York

couriers:
  stores:
    url: drops/stores
    pgp: {key_file: keys/stores.asc}   # a throwaway key; give a real one a `passphrase_env`
  web:
    url: drops/web
  loyalty:
    url: drops/loyalty
  shop:                                # what the web shop posts to `seamline serve`
    stream: segment
  review_site:
    url: http://127.0.0.1:8765/reviews # served only while the demo runs
    paging: {type: cursor, next: next, total: total}
    incremental: {parameter: updated_since, column: updated_at}
    retries: 0

feeds:
  pos_customers:                       # each night's new and changed rows, gzipped and encrypted
    courier: stores
    files: "{{day|format:'yyyy-MM-dd'}}/customers_*.tsv.gz.pgp"
    key: [customer_id]
    updated: updated_at
    columns:
      customer_id: {type: string, tag: fk-till}
      first_name: {type: string, tag: given-name}
      last_name: {type: string, tag: surname}
      email: {type: string, tag: email}
      phone: {type: string, tag: phone}
      street: {type: string, tag: address}
      city: {type: string, tag: city}
      state: {type: string, tag: state}
      zip: {type: string, tag: postal}
      born: {type: date, tag: birthdate, format: MM/dd/yyyy}
      updated_at: datetime

  orders:
    courier: stores
    files: "{{day|format:'yyyy-MM-dd'}}/orders.tsv.gz.pgp"
    key: [order_id]
    columns:
      order_id: {type: string, tag: txn-item/order-id}
      customer_id: {type: string, tag: fk-till}
      ordered_at: {type: datetime, tag: txn-item/order-datetime}
      total: {type: "decimal(10,2)", tag: txn-item/item-revenue}
      is_return: {type: boolean, tag: txn-item/is-return}

  web_accounts:                        # change-data capture: `D` closes an account
    courier: web
    files: "accounts_{{day|format:'yyyyMMdd'}}.csv"
    key: [account_id]
    updated: changed_at
    delete: {op: D}
    columns:
      account_id: {type: integer, tag: fk-account}
      op: string
      name: {type: string, tag: full-name}
      email: {type: string, tag: email}
      mobile: {type: string, tag: phone}
      address: {type: string, tag: address}
      city: {type: string, tag: city}
      state: {type: string, tag: state}
      postcode: {type: string, tag: postal}
      unsubscribed: {type: boolean, tag: email-opt/is-email-opted-out}
      changed_at: datetime

  loyalty_members:                     # the whole list every night
    courier: loyalty
    files: "{{day|format:'yyyy-MM-dd'}}/members.parquet"
    load: truncate
    key: [member_id]
    columns:
      member_id: string
      given_name: {type: string, tag: given-name}
      family_name: {type: string, tag: surname}
      gender: {type: string, tag: gender}
      birthdate: {type: date, tag: birthdate}
      email: {type: string, tag: email}
      phone: {type: string, tag: phone}
      address1: {type: string, tag: address}
      address2: {type: string, tag: address2}
      city: {type: string, tag: city}
      state: {type: string, tag: state}
      postal: {type: string, tag: postal}
      points: integer

  reviews:
    courier: review_site
    required: false                    # with the API down, a run warns and keeps the table
    read: {row_path: reviews}
    key: [review_id]
    updated: updated_at
    columns:
      review_id: string
      customer_id: {type: string, tag: fk-till}
      product: string
      rating: integer
      title: string
      updated_at: datetime

events:                                # makes `events`, `user_mapping`, `touches`, `attribution` and more
  user_id_tag: fk-account              # a userId is a web account's id
  inputs:
    - {courier: shop}
    # The months before the stream, exported once from a warehouse.
    - {courier: web, files: history/pages.csv, type: page, required: false}
    - {courier: web, files: history/identifies.csv, type: identify, required: false}
    - {courier: web, files: history/order_completed.csv, type: track, required: false}

destinations:
  crm:
    url: out

exports:
  everyone:
    table: customer_360
    destination: crm
    channel: none                      # for analysis: nobody is contacted from it
    path: "{{day|format:'yyyy-MM-dd'}}/everyone.parquet"
  win_back:
    table: win_back                    # sql/segments/win_back.sql
    destination: crm
    channel: email                     # leaves out everyone who has unsubscribed, even if their account has closed
    path: "{{day|format:'yyyy-MM-dd'}}/win_back_{{file_number}}.csv"
    split: {rows: 50000}
