"""A verdict as JUnit XML, which CI systems show as a list of tests."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from whybox.record import Record


def junit_xml(record: Record) -> str:
    """One test case for each finding. Those that are errors fail."""
    suites = Element("testsuites")
    suite = SubElement(suites, "testsuite", name=record.name, tests=str(len(record.findings)))
    for finding in record.findings:
        case = SubElement(suite, "testcase", classname="whybox", name=finding.code)
        if finding.severity == "error":
            SubElement(case, "failure", message=finding.message)
    indent(suites)
    return tostring(suites, encoding="unicode", xml_declaration=True)
