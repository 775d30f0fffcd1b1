import io
from urllib.parse import quote

import openpyxl
import pytest

from etl_assets.desk import forms
from etl_assets_tests.desk.serving import GOOD, WHO, serving, words


def test_it_answers_only_to_its_own_host_name(held, desk):
    assert desk.get("/", headers={"Host": f"localhost:{desk.base_url.port}"}).status_code == 200
    refused = desk.get("/p/a.csv", headers={"Host": f"other.example:{desk.base_url.port}"})
    assert (refused.status_code, "four" in refused.text) == (400, False)


@pytest.mark.parametrize("origin", [None, "null", "http://other.example", "http://127.0.0.1:1"])
def test_a_post_from_elsewhere_is_refused(project, held, desk, origin):
    del desk.headers["Origin"]
    assert desk.post("/p/a.csv/release", data=WHO, headers={"Origin": origin} if origin else {}).status_code == 403
    assert project.rows() == []


def test_another_site_can_link_to_a_page_and_not_embed_it(held, desk):
    for destination, status in (("document", 200), ("image", 403)):
        headers = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": destination}
        assert desk.get("/p/a.csv", headers=headers).status_code == status


def test_a_get_changes_nothing(project, held, desk):
    assert desk.get("/p/a.csv/release", params=WHO).status_code == 200
    assert (project.rows(), held.batch("a.csv").decisions) == ([], [])


def test_every_answer_has_the_policy_and_a_senders_text_stays_text(project, desk):
    project.declare(gate="").load("id,v\n<img src=x>,<script>\n", "<img src=y>.csv")
    batch = f"/p/{quote('<img src=y>.csv')}"
    desk.post(f"{batch}/run", data={"name": "<script>", "reason": "<img src=z>"})
    for path in ("/", "/p", "/p?column=v&value=<script>", batch, f"{batch}/undo", "/<script>", "/p/<script>"):
        page = desk.get(path)
        assert page.headers["Content-Security-Policy"].startswith("default-src 'none'; style-src 'self';")
        assert "<img src=x" not in page.text
        assert not any(text in page.text for text in ("<img src=y", "<img src=z", "<script"))
    assert "<img src=x>" in words(desk.get(batch))


@pytest.mark.parametrize("name", ["a b.csv", "100%.csv", "a%2Fb.csv", "x/y.csv", "x/release", "é#?&'.csv"])
def test_an_odd_name_reaches_its_batch(project, desk, name):
    project.declare(extract="format: csv", load="{destination: 'sqlite:///w.db', table: t}")
    project.file.write_text(project.file.read_text().replace("inbox/*", "inbox/**/*"))
    project.load(GOOD, name)
    path = f"/p/{quote(name, safe='')}"
    assert f'href="{path}"' in desk.get("/p").text
    assert desk.get(f"{path}/report.html").status_code == 200
    assert desk.post(f"{path}/undo", data=WHO).headers["Location"] == path
    assert project.query("select count(*) from t") == [(0,)]


def test_an_address_reaches_only_known_pipelines_and_batches(project, held, desk, monkeypatch):
    monkeypatch.chdir(project.folder)
    outside = project.write("other.csv", GOOD)
    for name in ("other.csv", "../other.csv", str(outside), "inbox/a.csv", "a\0", "a" * 5000):
        path = f"/p/{quote(name, safe='')}"
        answers = desk.get(path), desk.get(f"{path}/rejects.csv"), desk.post(f"{path}/run", data=WHO)
        assert [answer.status_code for answer in answers] == [404] * 3, name
    assert {desk.get(path).status_code for path in ("/q", "/p.yaml", "/..%2Fp", "/base.html")} == {404}
    assert held.batches() == ["a.csv"]


@pytest.mark.parametrize("from_the_start", [True, False])
def test_sensitive_values_are_in_no_page_search_or_download(project, desk, from_the_start):
    def declare(sensitive):
        columns = f"id: integer, v: {{type: text, matches: 'ok.*', sensitive: {sensitive}}}"
        project.declare(columns, transform="{derive: {copy: upper(v)}}", validate="warnings: {odd: \"v = 'ok'\"}")

    declare(from_the_start)
    project.load("id,v\n1,okhush\n2,hush\nx,okhush\n4,okhush,more\n")
    declare(True)
    paths = ["/", "/p", *(f"/p?column=id&value={n}" for n in (1, 2))]
    paths += [f"/p/a.csv{part}" for part in ("", "/undo", "/run", "/rejects.csv", "/problems.csv", "/report.html")]
    answers = [desk.get(path) for path in paths]
    assert [answer.status_code for answer in answers] == [200] * 9 + [200 if from_the_start else 409]
    assert [answer.url for answer in answers if "hush" in answer.text.lower()] == []
    sheet = openpyxl.load_workbook(io.BytesIO(desk.get("/p/a.csv/fix.xlsx").content))
    assert "hush" not in str(list(sheet.worksheets[0].values))
    assert {desk.get(f"/p?column={name}&value=hush").status_code for name in ("v", "copy")} == {400}


def test_examples_that_were_kept_are_not_shown_once_their_column_is_sensitive(project, desk):
    project.declare().load("id,v\nx,hush\n")
    assert "hush" in desk.get("/p/a.csv").text
    project.declare("id: integer, v: {type: text, sensitive: true}")
    assert "hush" not in desk.get("/p/a.csv").text


def test_no_page_shows_a_secret(held, desk):
    desk.post("/p/a.csv/release", data=WHO | {"reason": "see postgresql://ann:hunter22@db/shop"})
    page = words(desk.get("/p/a.csv"))
    assert ("ann:***@db" in page, "hunter22" in page) == (True, False)


def test_an_upload_has_a_limit(held, desk, monkeypatch):
    monkeypatch.setattr(forms, "LARGEST_UPLOAD", 2**20)
    answer = desk.post("/p/a.csv/amend", data=WHO, files={"sheet": b"x" * 2**20})
    assert (answer.status_code, "past the limit of 1 MiB" in words(answer)) == (413, True)


def test_a_broken_pipeline_is_one_line_and_the_others_work_on(project, held, desk):
    project.write("wrong.yaml", "extrakt: inbox/*")
    page = words(desk.get("/"))
    assert ("2 feeds need you" in page, "extrakt" in page, str(project.folder) in page) == (True, True, False)
    assert "extrakt" in words(desk.get("/wrong"))
    assert desk.post("/p/a.csv/release", data=WHO).status_code == 303


def test_behind_a_proxy_the_header_says_who_acts(project, held):
    with serving(project.folder, url="https://intra.example/desk/", user_header="X-User") as desk:
        desk.headers.update({"Host": "intra.example", "Origin": "https://intra.example"})
        assert 'href="/desk/p/a.csv"' in desk.get("/desk/").text
        assert desk.post("/desk/p/a.csv/release", data=WHO).status_code == 403
        answer = desk.post("/desk/p/a.csv/release", data=WHO, headers={"X-User": "Zoë".encode()})
        assert answer.headers["Location"] == "/desk/p/a.csv"
    assert [one.by for one in held.batch("a.csv").decisions] == ["Zoë"]


@pytest.mark.parametrize("options", [(), ("--url", "https://desk.example"), ("--user-header", "X-User")])
def test_it_leaves_loopback_only_behind_a_login_proxy(project, options):
    done = project.declare().etl("desk", "--host", "127.0.0.2", *options)
    assert (done.returncode, "--user-header" in done.stderr) == (2, True)
