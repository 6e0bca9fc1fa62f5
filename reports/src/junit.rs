//! A campaign's summary, for CI servers.

use std::io::{self, Write};

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};
use zoosim_search::{Ending, Summary};

use crate::summary::details;
use crate::text::counted;

/// Each failure is a test case, and so are the passing runs of each scenario together.
pub fn write_junit(out: impl Write, summary: &Summary) -> io::Result<()> {
    let mut suite = TestSuite::new("zoosim");
    suite.add_property(("build", summary.build.as_str()));
    suite.add_property(("digest", summary.totals.digest.to_string().as_str()));
    for scenario in summary.scenarios.iter().filter(|it| it.runs > it.failed) {
        let mut case = TestCase::new(&scenario.name, TestCaseStatus::success());
        let passed = counted(scenario.runs - scenario.failed, "run");
        case.set_classname(&scenario.name).set_system_out(format!("{passed} passed"));
        suite.add_test_case(case);
    }
    for failure in &summary.failures {
        let mut status = TestCaseStatus::non_success(NonSuccessKind::Failure);
        status.set_type(failure.property.id()).set_message(&failure.message);
        status.set_description(details(failure));
        let mut case = TestCase::new(format!("{} seed {}", failure.scenario, failure.seed), status);
        case.set_classname(&failure.scenario);
        suite.add_test_case(case);
    }
    if summary.ended == Ending::Interrupt {
        let mut status = TestCaseStatus::skipped();
        status.set_message("the campaign was interrupted");
        suite.add_test_case(TestCase::new("remaining seeds", status));
    }
    Report::new("zoosim").add_test_suite(suite).serialize(out).map_err(io::Error::other)
}
