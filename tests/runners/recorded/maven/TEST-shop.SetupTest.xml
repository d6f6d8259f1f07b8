<?xml version="1.0" encoding="UTF-8"?>
<testsuite xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:noNamespaceSchemaLocation="https://maven.apache.org/surefire/maven-surefire-plugin/xsd/surefire-test-report-3.0.xsd" version="3.0" name="shop.SetupTest" time="0.002" tests="1" errors="1" skipped="0" failures="0">
  <testcase name="" classname="shop.SetupTest" time="0.266">
    <error message="no" type="java.lang.IllegalStateException"><![CDATA[java.lang.IllegalStateException: no
	at shop.SetupTest.up(CartTest.java:10)
]]></error>
    <rerunError message="no" type="java.lang.IllegalStateException">
      <stackTrace><![CDATA[java.lang.IllegalStateException: no
	at shop.SetupTest.up(CartTest.java:10)
]]></stackTrace>
    </rerunError>
  </testcase>
</testsuite>