#!/bin/sh
# Runs nvcc, and explains the abort of its front end, which comes before any header could.
"$@"
status=$?
if [ $status -eq 134 ]; then
  echo "lanefuse: nvcc aborts on a function with ten or more auto parameters. If it names check_name_hiding_by_template_parameters," \
    "give some of them named types: 'template <class A, class B> LF_FN void exec(auto& row, ..., A a, B b) const'" >&2
fi
exit $status
