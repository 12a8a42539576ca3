import json


def test_an_import_is_extracted_packed_exported_and_never_doubled(up, recorded, tmp_path):
    (rule := tmp_path / "heads.yaml").write_text("name: imported_heads\nfields:\n  head: h1\n")
    for _ in range(2):
        ran = up.run("import", recorded.warc, "--rules", rule, "-o", tmp_path / "a.zim", "--json")
        summary = json.loads(ran.stdout)
        assert (summary["pages"], summary["assets"], summary["records"]) == (9, 3, 9)
    crawl_id = summary["crawl_id"]
    for table in ("pages", "records"):
        assert up.rows(f"select count(*) from {table} where crawl_id = ?", crawl_id) == [(9,)]
    assert (tmp_path / "a.zim").read_bytes().startswith(b"ZIM")
    assert "13 responses" in up.run("export", crawl_id, "-o", tmp_path / "a.wacz").stderr
    assert "names no format" in up.run("export", crawl_id, "-o", "a.tar", status=2).stderr
