"""The base's copy of a project, with real git and no dbt."""

import os
import subprocess

import pytest

from dbt_obs_dagster.dbt_io.package_files import PackageFiles
from dbt_obs_dagster.domain.errors import InputError
from dbt_obs_dagster.lineage.impact import checkout
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import Profile

HUB = "{package: dbt-labs/dbt_utils, version: 1.3.0}"


class Repository:
    def __init__(self, root):
        self.root = root
        root.mkdir(parents=True, exist_ok=True)
        if not (root / ".git").exists():
            self.git("init", "--initial-branch=main")

    def git(self, *arguments):
        options = ["-c", "user.name=A", "-c", "user.email=a@example.com"]
        command = ["git", *options, "-c", "protocol.file.allow=always", *map(str, arguments)]
        done = subprocess.run(command, cwd=self.root, capture_output=True, text=True)
        assert not done.returncode, done.stderr
        return done.stdout.strip()

    def write(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text)

    def commit(self, files):
        self.write(files)
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "-m", "Edit")
        return self.git("rev-parse", "HEAD")

    def base(self, ref="main", project="dbt"):
        scratch = self.root.parent / f"scratch{len(list(self.root.parent.iterdir()))}"
        settings = Settings(project_dir=self.root / project, state_dir=self.root / ".dbt_obs")
        before = self.state()
        found = checkout.checked_out(settings, ref, scratch)
        assert self.state() == before
        assert found.project_dir is None or found.project_dir.is_relative_to(scratch)
        return found

    def state(self):
        return {path: path.lstat().st_mtime_ns for path in self.root.rglob("*")}


@pytest.fixture
def repository(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path))
    made = Repository(tmp_path / "the repo")
    made.commit(
        {
            ".gitignore": "dbt_packages\nprofiles.yml\n*.duckdb\nmine*\n/data\n",
            "dbt/dbt_project.yml": "name: shop",
            "dbt/models/a.sql": "old",
            "dbt2/large.bin": "not needed",
        }
    )
    return made


@pytest.fixture(autouse=True)
def deps(monkeypatch):
    """The projects in which `dbt deps` would have been run."""
    asked = []
    monkeypatch.setattr(checkout, "install_missing_packages", lambda s, _: asked.append(s))
    return asked


def files_in(folder):
    return {
        os.path.relpath(f"{top}/{name}", folder): (folder / top / name).read_bytes().decode()
        for top, _, names in os.walk(folder, followlinks=True)
        for name in names
        if not name.startswith(".")
    }


def test_it_is_the_merge_base_with_ignored_code_and_runs_no_hook(repository, monkeypatch):
    attributes = "dbt/models/* export-ignore\n*.csv text eol=crlf\n"
    odd = "dbt/models/:é *\n.sql"
    base = repository.commit({".gitattributes": attributes, "dbt/seeds/s.csv": "a\n", odd: "odd"})
    repository.commit({"dbt/models/merged_since.sql": "theirs"})
    repository.git("checkout", "-b", "edit", base)
    repository.write({"dbt/models/mine_forced.sql": "added"})
    repository.git("add", "--force", "dbt/models/mine_forced.sql")
    repository.commit({"dbt/models/a.sql": "new"})
    kept_out = ("profiles.yml", "dev.duckdb", "models/untracked.sql", "mine/data.csv")
    repository.write({f"dbt/{n}": "x" for n in (*kept_out, "models/mine.sql", "seeds/mine/b.csv")})
    repository.git("config", "core.splitIndex", "true")
    for hook in ("post-checkout", "post-index-change", "reference-transaction"):
        repository.write({f".git/hooks/{hook}": f"#!/bin/sh\ntouch '{repository.root}/ran'"})
        (repository.root / ".git" / "hooks" / hook).chmod(0o755)
    monkeypatch.setenv("GIT_INDEX_FILE", "elsewhere")

    found = repository.base()

    assert found.commit == base
    assert files_in(found.project_dir) == {
        "dbt_project.yml": "name: shop",
        "models/a.sql": "old",
        odd.removeprefix("dbt/"): "odd",
        "models/mine.sql": "x",
        "seeds/mine/b.csv": "x",
        "seeds/s.csv": "a\r\n",
    }
    assert [path.name for path in found.project_dir.parent.iterdir()] == ["dbt"]


def test_a_sparse_worktree_a_project_at_the_top_and_a_new_project(repository):
    repository.commit({"dbt_project.yml": "name: top"})
    repository.git("worktree", "add", "-b", "edit", "../tree")
    tree = Repository(repository.root.parent / "tree")
    tree.git("sparse-checkout", "set", "--sparse-index", "dbt", "fresh")
    tree.commit({"dbt/models/a.sql": "new", "fresh/dbt_project.yml": "name: fresh"})
    before = repository.state()
    assert files_in(tree.base().project_dir)["models/a.sql"] == "old"
    assert files_in(tree.base(project=".").project_dir)["dbt/models/a.sql"] == "old"
    assert tree.base(project="fresh").project_dir is None
    # To read a sparse index, git renews the times of the objects that it names.
    changed = repository.state().items() - before.items()
    assert all(path in before and "objects" in path.parts for path, _ in changed)


def test_links_submodules_and_local_packages_are_the_bases_and_the_rest_is_as_installed(
    repository, deps
):
    root = repository.root
    other = Repository(root.parent / "other")
    other.commit({"m.sql": "old"})
    repository.git("submodule", "add", other.root, "dbt/models/sub")
    repository.git("submodule", "add", other.root, "dbt/models/removed")
    (root / "dbt/models/near").symlink_to("../../shared")
    (root / "dbt/models/far.sql").symlink_to(root / "shared/m.sql")
    (root / "dbt/models/outside").symlink_to("../../../other")
    (root / "dbt/models/mine_link").symlink_to("../../libs/macros")
    edited = ("shared/m.sql", "libs/one/m.sql", "libs/two/m.sql", "libs/macros/m.sql")
    repository.commit(
        {
            "dbt/dbt_project.yml": "{name: shop, macro-paths: [../libs/macros]}",
            "dbt/packages.yml": f"packages: [{HUB}, {{local: ../libs/one}}]",
            "libs/one/dbt_project.yml": "name: first",
            "libs/one/packages.yml": f"packages: [{{local: {root}/libs/two}}]",
            "libs/two/dbt_project.yml": "name: second",
            **dict.fromkeys(edited, "old"),
        }
    )
    repository.git("checkout", "-b", "edit")
    repository.git("rm", "dbt/models/removed")
    Repository(root / "dbt/models/sub").commit({"m.sql": "new", ".gitignore": "mine*"})
    repository.commit(dict.fromkeys(edited, "new"))
    repository.write({"dbt/dbt_packages/dbt_utils/dbt_project.yml": "name: dbt_utils"})
    repository.write({"libs/one/mine.sql": "old", "dbt/models/sub/mine.sql": "old"})
    (root / "dbt/dbt_packages/first").symlink_to(root / "libs/one")
    (root / "dbt/dbt_packages/second").symlink_to(root / "libs/two")

    copy = repository.base().project_dir

    (other.root / ".git").rename(root.parent / "moved")
    code = {name: text for name, text in files_in(copy).items() if name.endswith(".sql")}
    folders = ("sub", "removed", "near", "outside", "mine_link")
    assert code == dict.fromkeys(
        [
            *("models/a.sql", "models/far.sql", "models/sub/mine.sql"),
            *(f"models/{name}/m.sql" for name in folders),
            *(f"dbt_packages/{name}.sql" for name in ("first/m", "first/mine", "second/m")),
        ],
        "old",
    )
    assert (copy / "../libs/macros/m.sql").read_text() == "old"
    assert (copy / "dbt_packages/dbt_utils/dbt_project.yml").exists()
    assert PackageFiles(Profile.of(Settings(project_dir=copy))).state() == "installed"
    assert deps == []


def test_other_packages_are_installed_in_the_copy_alone(repository, deps):
    repository.commit({"dbt/packages.yml": f"packages: [{HUB}]"})
    repository.write({"dbt/packages.yml": f"packages: [{HUB.replace('1.3.0', '1.3.1')}]"})
    repository.write({"dbt/dbt_packages/dbt_utils/dbt_project.yml": "", "dbt/profiles.yml": ""})

    copy = repository.base().project_dir

    [settings] = deps
    assert (settings.project_dir, settings.profiles_dir) == (copy, repository.root / "dbt")
    assert not settings.state_dir.is_relative_to(repository.root)
    assert files_in(copy / "dbt_packages") == {}

    shared = f"{{name: shop, packages-install-path: {repository.root}/dbt/dbt_packages}}"
    repository.commit({"dbt/dbt_project.yml": shared})
    repository.write({"dbt/packages.yml": f"packages: [{HUB}]"})
    with pytest.raises(InputError, match="packages-install-path"):
        repository.base()


def test_each_error_names_its_fix(repository, tmp_path, monkeypatch):
    for ref, fix in (("nope", "git fetch"), ("--output=x", "origin/main"), ("", "origin/main")):
        with pytest.raises(InputError, match=fix):
            repository.base(ref)
    repository.git("checkout", "-b", "edit")
    repository.commit({"dbt/models/a.sql": "new"})
    repository.git("clone", "--depth=1", "--no-single-branch", repository.root.as_uri(), "../ci")
    for ref in ("origin/main", "origin/unfetched"):
        with pytest.raises(InputError, match="fetch-depth: 0"):
            Repository(tmp_path / "ci").base(ref)
    repository.git("checkout", "--orphan", "apart")
    repository.commit({"apart": ""})
    with pytest.raises(InputError, match="started from"):
        repository.base()
    (repository.root / ".git").rename(tmp_path / "moved")
    with pytest.raises(InputError, match="in a git repository"):
        repository.base()
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="needs git"):
        repository.base()
