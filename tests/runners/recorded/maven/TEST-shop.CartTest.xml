<?xml version="1.0" encoding="UTF-8"?>
<testsuite xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:noNamespaceSchemaLocation="https://maven.apache.org/surefire/maven-surefire-plugin/xsd/surefire-test-report-3.0.xsd" version="3.0" name="shop.CartTest" time="0.063" tests="3" errors="1" skipped="0" failures="1">
  <testcase name="bad" classname="shop.CartTest" time="0.114">
    <failure message="no" type="org.opentest4j.AssertionFailedError"><![CDATA[org.opentest4j.AssertionFailedError: no
	at shop.CartTest.bad(CartTest.java:5)
]]></failure>
    <rerunFailure message="no" type="org.opentest4j.AssertionFailedError">
      <stackTrace><![CDATA[org.opentest4j.AssertionFailedError: no
	at shop.CartTest.bad(CartTest.java:5)
]]></stackTrace>
    </rerunFailure>
  </testcase>
  <testcase name="good" classname="shop.CartTest" time="0.001"/>
  <testcase name="flaky" classname="shop.CartTest" time="0.002">
    <flakyFailure message="expected: &lt;true&gt; but was: &lt;false&gt;" type="org.opentest4j.AssertionFailedError">
      <stackTrace><![CDATA[org.opentest4j.AssertionFailedError: expected: <true> but was: <false>
	at shop.CartTest.flaky(CartTest.java:7)
]]></stackTrace>
    </flakyFailure>
  </testcase>
  <testcase name="later" classname="shop.CartTest" time="0.0">
    <skipped message="void shop.CartTest.later() is @Disabled"/>
  </testcase>
  <testcase name="crashes" classname="shop.CartTest" time="0.025">
    <error message="no" type="java.lang.IllegalStateException"><![CDATA[java.lang.IllegalStateException: no
	at shop.CartTest.crashes(CartTest.java:6)
]]></error>
    <rerunError message="no" type="java.lang.IllegalStateException">
      <stackTrace><![CDATA[java.lang.IllegalStateException: no
	at shop.CartTest.crashes(CartTest.java:6)
]]></stackTrace>
    </rerunError>
  </testcase>
</testsuite>