import json

from tests.support.command import Flowstone


def test_status_says_where_the_results_are(tmp_path):
    flowstone = Flowstone(tmp_path)
    assert f"Storage: {flowstone.home}" in flowstone.run("status").stdout.splitlines()
    assert json.loads(flowstone.run("status", "--json").stdout)["storage"] == str(flowstone.home)
