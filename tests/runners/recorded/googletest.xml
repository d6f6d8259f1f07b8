<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="4" failures="1" disabled="1" errors="0" time="0" timestamp="2026-12-26T07:18:09.669" name="AllTests">
  <testsuite name="Cart" tests="4" failures="1" disabled="1" skipped="1" errors="0" time="0" timestamp="2026-12-26T07:18:09.669">
    <testcase name="Good" file="t.cc" line="2" status="run" result="completed" time="0" timestamp="2026-12-26T07:18:09.669" classname="Cart" />
    <testcase name="Bad" file="t.cc" line="3" status="run" result="completed" time="0" timestamp="2026-12-26T07:18:09.669" classname="Cart">
      <failure message="t.cc:3&#x0A;Expected equality of these values:&#x0A;  1&#x0A;  2" type=""><![CDATA[t.cc:3
Expected equality of these values:
  1
  2]]></failure>
    </testcase>
    <testcase name="DISABLED_Off" file="t.cc" line="4" status="notrun" result="suppressed" time="0" timestamp="1970-01-01T00:00:00.000" classname="Cart" />
    <testcase name="Later" file="t.cc" line="5" status="run" result="skipped" time="0" timestamp="2026-12-26T07:18:09.669" classname="Cart">
      <skipped message="t.cc:5&#x0A;"><![CDATA[t.cc:5
]]></skipped>
    </testcase>
  </testsuite>
</testsuites>
