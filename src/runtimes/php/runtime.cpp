// PHP's row: how it is found, and what its functions mean.
#include "runtimes/php/reader.h"
#include "runtimes/table.h"
#include "symbols/exports.h"

namespace stacksnap {
namespace php {
namespace {

using enum Meaning;
using enum Role;

constexpr NameRule kRules[] = {
    // The callers of execute_ex count too, since compiled code and its cold part take its place.
    {"*", "execute_ex zend_execute zend_call_function zend_generator_resume", Evaluator, Machinery},
    {"php-fpm* php-cgi* libphp*", "php_execute_script", Request},
    {"*", "zend_gc_collect_cycles", Collection},
    {"php php5* php7* php8* php-* libphp* opcache.so", "*", None, Machinery},
};

constexpr NameRule kLibrary[] = {
    {"builtin", "sleep usleep time_nanosleep time_sleep_until", Sleep},
    {"builtin", "curl_exec PDO::* PDOStatement::* mysqli* pg_query* pg_execute", Reply},
    {"builtin", "*", None, Library},
};

std::any detect(const ElfImage& /*image*/, const Exports& exports) {
  const Anchors anchors{
      exports.find("executor_globals").value_or(0), exports.find("sapi_globals").value_or(0),
      exports.find("module_registry").value_or(0), exports.find("execute_ex").value_or(0)};
  return anchors.modules != 0 && anchors.evaluator != 0 ? anchors : std::any();
}

}  // namespace
}  // namespace php

const Runtime kPhp{.id = "php",
                   .title = "PHP",
                   .labels_with_file = true,
                   .sources = "*.php *.inc *.phtml",
                   .rules = php::kRules,
                   .own = php::kLibrary,
                   .hidden = "PHP's functions are not shown, because its runtime was not found",
                   .libraries = "libphp*",
                   .is_interpreter = true,
                   .detect = php::detect,
                   .make_reader = php::make_reader};

}  // namespace stacksnap
