//! Results in the XML that CI systems read.

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use crate::{Case, Verdict};

/// The cases as a JUnit report.
pub fn junit(cases: &[Case]) -> String {
    let mut suite = TestSuite::new("scenarios");
    for Case { file, description, verdict, time, .. } in cases {
        let failed = |kind, text: String| {
            let mut status = TestCaseStatus::non_success(kind);
            status.set_description(text);
            status
        };
        let status = match verdict {
            Verdict::Passed | Verdict::Blessed => TestCaseStatus::success(),
            Verdict::Failed(lines) => failed(NonSuccessKind::Failure, lines.join("\n")),
            Verdict::Broken(error) => failed(NonSuccessKind::Error, error.clone()),
        };
        let file = file.to_string_lossy().into_owned();
        let mut case =
            TestCase::new(if description.is_empty() { &file } else { description }, status);
        case.set_classname(file).set_time(*time);
        suite.add_test_case(case);
    }
    let mut report = Report::new("slotwise");
    report.add_test_suite(suite);
    report.to_string().expect("writing to a string does not fail")
}
