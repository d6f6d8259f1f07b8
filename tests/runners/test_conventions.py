import pytest

from untilgreen.judge.files import conventions


@pytest.mark.parametrize(
    ("path", "kind", "is_code"),
    [
        ("cart/src/test/kotlin/CartTest.kt", "test", True),
        ("src/integrationTest/java/Helper.java", "test", False),
        ("src/main/java/SpeedTest.java", None, False),
        ("cart_unittest.cc", "test", True),
        ("contest.cc", None, False),
        (".mvn/maven.config", "configuration", False),
        ("src/test/resources/junit-platform.properties", "configuration", False),
        (".mocharc.yml", "configuration", False),
    ],
)
def test_files_of_java_googletest_and_mocha(path, kind, is_code):
    assert (conventions.kind(path), conventions.is_test_code(path)) == (kind, is_code)
