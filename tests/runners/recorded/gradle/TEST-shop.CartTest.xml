<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="shop.CartTest" tests="5" skipped="1" failures="3" errors="0" timestamp="2026-12-26T07:24:59.288Z" time="0.115">
  <properties/>
  <testcase name="bad()" classname="shop.CartTest" time="0.046">
    <failure message="org.opentest4j.AssertionFailedError: no" type="org.opentest4j.AssertionFailedError">org.opentest4j.AssertionFailedError: no
</failure>
  </testcase>
  <testcase name="good()" classname="shop.CartTest" time="0.001"/>
  <testcase name="flaky()" classname="shop.CartTest" time="0.01">
    <failure message="org.opentest4j.AssertionFailedError: expected: &lt;true&gt; but was: &lt;false&gt;" type="org.opentest4j.AssertionFailedError">org.opentest4j.AssertionFailedError: expected: &lt;true&gt; but was: &lt;false&gt;
</failure>
  </testcase>
  <testcase name="later()" classname="shop.CartTest" time="0.0">
    <skipped/>
  </testcase>
  <testcase name="crashes()" classname="shop.CartTest" time="0.006">
    <failure message="java.lang.IllegalStateException: no" type="java.lang.IllegalStateException">java.lang.IllegalStateException: no
</failure>
  </testcase>
  <system-out><![CDATA[]]></system-out>
  <system-err><![CDATA[]]></system-err>
</testsuite>
