import pytest

API = "url: https://127.0.0.1/x"
CHANGES = f"{API}, incremental: {{parameter: since, column: id}}"


@pytest.mark.parametrize(
    ("courier", "feed", "expected"),
    [
        (
            f"{API}, pagin: {{}}",
            "key: id",
            ":3: couriers.source.pagin: this is not a known key. Did you mean `paging`?",
        ),
        (f"{API}, wait: 3h", "key: id", "couriers.source.wait: this is not a known key. Use one of: auth, body"),
        (f"{API}, paging: {{type: page, totl: n}}", "key: id", "Did you mean `total`?"),
        (f"{API}, paging: {{type: cursor}}", "key: id", "cursor paging needs `next`"),
        (f"{API}, timeout: 2881", "key: id", "from 1 to 2,880 minutes"),
        (f"{API}, timeout: 30s", "key: id", "from 1 to 2,880 minutes"),
        (f"{API}, body: {{a: 1}}", "key: id", "Add `method: POST`"),
        (f"{API}, parameters: {{a: '{{{{dya}}}}'}}", "key: id", "`dya` is not a variable"),
        (f"{API}, headers: {{Authorization: hunter2}}", "key: id", "is a credential"),
        (f"{API}, landing: ../tables", "key: id", "a folder under the lake's landed/"),
        (f"{API}, raw: true", "key: id", "fills no table"),
        (f"{API}, auth: {{type: oauth2, connection: c}}", "key: id", "needs a `token_url`"),
        ("url: 'https://me:hunter2@127.0.0.1/'", "key: id", "must hold no login"),
        ("url: 'http://api.invalid/', auth: {type: basic, connection: c}", "key: id", "unencrypted"),
        (API, "key: id, files: a.csv", ":5: feeds.items: `files` is for file drops"),
        ("url: drops", "key: id", "needs `files`"),
        (CHANGES, "load: truncate", "brings only changes"),
        (CHANGES, "load: append", "Add a `key`"),
        ("databse: warehouse, table: t", "key: id", "Did you mean `database`?"),
        ("database: 'postgres://me:hunter2@127.0.0.1', table: t", "key: id", "name of an Airflow connection"),
        ("database: warehouse", "key: id", "either a `table` or a `query`"),
    ],
)
def test_a_fault_is_reported_for_its_kind_of_courier(workspace, courier, feed, expected):
    workspace.configure(f"""
        name: kinds
        couriers:
          source: {{{courier}}}
        feeds:
          items: {{courier: source, columns: {{id: string}}, {feed}}}
    """)
    error = workspace.seamline("check", code=2).err
    assert expected in error
    assert "1 problem" in error
    assert "hunter2" not in error
