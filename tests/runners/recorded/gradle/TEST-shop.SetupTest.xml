<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="shop.SetupTest" tests="1" skipped="0" failures="1" errors="0" timestamp="2026-12-26T07:24:59.413Z" time="0.012">
  <properties/>
  <testcase name="initializationError" classname="shop.SetupTest" time="0.0">
    <failure message="java.lang.IllegalStateException: no" type="java.lang.IllegalStateException">java.lang.IllegalStateException: no
</failure>
  </testcase>
  <system-out><![CDATA[]]></system-out>
  <system-err><![CDATA[]]></system-err>
</testsuite>
