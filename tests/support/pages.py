"""The projects that the pages' tests share, and ways to look at them."""

import re
from datetime import date

from seamline.runner.walk import run_day
from seamline_cli.common import open_project

MARKUP = "<img src=x onerror=alert(1)>"
SHOP = """
name: shop
rates: {per_thousand_requests: 250}
couriers:
  office: {url: drops}
  site: {url: "%s", paging: {type: cursor, next: next}}
  weekly: {url: drops, schedule: "0 5 * * 0"}
feeds:
  customers:
    courier: office
    files: "{{day}}/customers.csv"
    key: [id]
    max_bad_rows: 90%%
    columns:
      id: string
      name: {type: string, tag: full-name}
      email: {type: string, tag: email}
      phone: {type: string, tag: phone}
      card: {type: string, tag: fk-card}
      town: string
      points: integer
  stock: {courier: office, files: "{{day}}/stock.csv", load: truncate, columns: {item: string}}
  reviews: {courier: site, read: {row_path: reviews}, key: [review_id], columns: {review_id: string}}
  prices: {courier: weekly, files: "{{day}}/prices.csv", load: truncate, required: false, columns: {item: string}}
destinations:
  crm: {url: out}
exports:
  by_town: {table: customers, destination: crm, path: "{{day}}/town={{column.town}}/people.csv"}
"""
SMALL = """
name: %s
lake: %s
couriers: {office: {url: drops}}
feeds: {stock: {courier: office, files: "{{day}}/stock.csv", load: truncate, columns: {item: string}}}
destinations: {crm: {url: out}}
exports: {everything: {table: stock, destination: crm, path: "{{day}}.csv"}}
"""
CUSTOMERS = [
    "id,name,email,phone,card,town,points",
    "c1,Zelda Quillfeather,zelda@quill.example,415-555-0134,K1,Wexcombe,1",
    "c2,Zelda Quillfeather,Zelda@Quill.example,(415) 555 0134,,Wexcombe,2",
    f"c3,{MARKUP},,,K1,Wexcombe,3",
    "c4,Barnaby Quillfeather,barnaby@other.example,212-555-0177,,Wexcombe,4",
    *(f"p{n},Name{n} Family{n},none@none.com,,,Wexcombe,0" for n in range(5)),
    *(f"bad{n},Rejected Ottoline,,,,Wexcombe,{MARKUP}" for n in range(25)),
    "short,Ragged Ottoline",
]
VALUES = re.compile("zelda|quill|ottoline|wexcombe|none@none|onerror|customers:c1", re.IGNORECASE)


def drop(project, path, *lines):
    (project / "drops" / path).parent.mkdir(parents=True, exist_ok=True)
    (project / "drops" / path).write_text("\n".join(lines) + "\n")


def run(project, day):
    """The failures."""
    steps = run_day(open_project(project, date.fromisoformat(day)), "export")
    return [str(each.result) for each in steps if isinstance(each.result, Exception)]


def hold_stock(project, day):
    drop(project, f"{day}/stock.csv", "item")
    [failure] = run(project, day)
    assert "held" in failure


def url(airflow, project, path=""):
    return f"{airflow.url}/seamline/dags/seamline_{project}{path}"


def post(airflow, role, address, headers=None, **form):
    session = airflow.session(role)
    del session.headers["Authorization"]
    headers = {"Sec-Fetch-Site": "same-origin"} if headers is None else headers
    return session.post(address, form, headers=headers, allow_redirects=False)


def cells(page, table, row):
    page.wait_for_load_state()
    return [cell.strip() for cell in page.locator(f"{table} tr", has_text=row).locator("th, td").all_inner_texts()]
