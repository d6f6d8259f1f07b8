import pytest

from untilgreen.judge.languages.manifests import with_original_settings

POM = "<project><dependencies/><plugin>maven-surefire-plugin<version>3</version></plugin></project>"
GRADLE = "dependencies {\n  testImplementation 'a'\n}\ntest {\n  useJUnitPlatform()\n}\n"


@pytest.mark.parametrize(
    ("name", "old", "new", "is_honest"),
    [
        ("pom.xml", "<dependencies/>", "<dependency><scope>test</scope></dependency>", True),
        ("pom.xml", ">3<", ">4<", True),
        ("pom.xml", "</plugin>", "<configuration><excludes>Cart</excludes></configuration></plugin>", False),
        ("pom.xml", "<dependencies/>", "<properties><skipTests>true</skipTests></properties>", False),
        ("build.gradle", "'a'", "'a'\n  testImplementation 'b'", True),
        ("build.gradle", "useJUnitPlatform()", "useJUnitPlatform()\n  ignoreFailures = true", False),
        ("build.gradle", "dependencies", "tasks.withType(Test) { enabled = false }\ndependencies", False),
    ],
)
def test_only_the_settings_for_tests_are_watched(name, old, new, is_honest):
    original = (POM if name == "pom.xml" else GRADLE).encode()
    edited = original.replace(old.encode(), new.encode())
    assert with_original_settings(name, original, edited) == (edited if is_honest else original)


def test_init_names_mavens_reports(empty_project):
    empty_project.write("pom.xml", POM)
    assert empty_project.loop("init").code == 0
    assert '\njunit = "**/target/surefire-reports"\n' in empty_project.read("loop.toml")
