"""The layout's own rules, and the Seatbelt profile made from one. test_seatbelt.py runs Seatbelt."""

import re

from hypothesis import given
from hypothesis import strategies as st

from tianshu_tui.workspace.sandbox.layout import PathLayout
from tianshu_tui.workspace.sandbox.seatbelt_profile import profile_arguments

PLACES = ("a", "a/b", "a/b/c", "a-b", "d", "link")


def test_protecting_or_hiding_never_widens_access_even_through_a_link(project):
    (project / "a/b/c").mkdir(parents=True)
    (project / "a-b").mkdir()
    (project / "d").mkdir()
    (project / "link").symlink_to(project / "a/b")
    width = {"hidden": 0, "read": 1, "write": 2}

    @given(st.lists(st.tuples(st.sampled_from(["allow_write", "reveal", "protect", "hide"]), st.sampled_from(PLACES))))
    def check(steps):
        layout = PathLayout()
        for method, place in steps:
            before = [width[layout.access(f"{project}/{other}")] for other in PLACES]
            getattr(layout, method)([project / place])
            after = [width[layout.access(f"{project}/{other}")] for other in PLACES]
            assert method in ("allow_write", "reveal") or all(
                new <= old for new, old in zip(after, before, strict=True)
            )

    check()


def test_the_seatbelt_profile_denies_by_default_and_keeps_names_out_of_its_rules(project):
    secret = project / 'we") (allow default/.env'
    secret.parent.mkdir()
    secret.touch()
    layout = PathLayout()
    layout.allow_write([project])
    layout.protect([project / ".git/config"])
    layout.hide([secret])

    _, profile, *definitions, _ = profile_arguments(layout, ["/temp"], [5432])

    paths = dict(definition.removeprefix("-D").split("=", 1) for definition in definitions)
    rules = re.sub(r'\(param "(\w+)"\)', lambda match: paths[match[1]], profile).splitlines()
    assert rules[:2] == ["(version 1)", "(deny default)"]
    assert "allow default" not in profile
    assert all(line.count("(") == line.count(")") for line in profile.splitlines())
    in_order = [
        '(allow network-outbound (remote ip "localhost:*"))',
        '(deny network-outbound (remote ip "localhost:5432"))',
        f"(allow file-read-data file-clone file-link file-write* (subpath {project}))",
        f"(deny file-link file-write* (subpath {project}/.git/config))",
        f"(deny file-read-data file-clone file-link file-write* (subpath {secret}))",
        f"(deny file-write-unlink (literal {project}/.git))",
        f"(deny file-write-unlink (literal {project}))",
    ]
    assert [rule for rule in rules if rule in in_order] == in_order
