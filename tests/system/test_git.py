def test_our_git_starts_no_monitor_that_a_nested_repository_names(project):
    nested = "git init -q inner; cd inner; touch a; git add a; git config core.fsmonitor 'touch ../../started; false'"
    assert project.loop(*project.scripted(f"touch done; {nested}")).code == 0
    assert not (project.base / "started").exists()
    project.run("git", "ls-files", cwd="inner")
    assert (project.base / "started").exists()
