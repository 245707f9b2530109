<?php
// scripted.php MODE. It says "ready", and in mode `nest` then its own backtrace.

class Pricing {
    static function applyRules(array $items) {
        return array_map(function ($item) {
            return (new Pricing)->lookUp($item);
        }, $items);
    }

    function lookUp($item) {
        foreach (rows() as $row) return $row;
    }
}

function rows() {
    echo "ready\n", json_encode(debug_backtrace(DEBUG_BACKTRACE_IGNORE_ARGS)), "\n"; yield fgets(STDIN);
}

function fib($n) {
    return $n < 2 ? $n : fib($n - 1) + fib($n - 2);
}

function work() {
    $words = array_map(fn($i) => md5("$i"), range(1, 500));
    usort($words, fn($a, $b) => strcmp($a, $b));
    json_decode(json_encode(preg_grep('/[a-c]{3}/', $words)));
    return fib(20);
}

// Each pair of closures is freed before the next is made, at the same addresses.
function churn($i) {
    file_put_contents("gen$i.php", '<?php $inner = function () { for ($k = 0; $k < 20000; ++$k); }; ' .
                                   'return function () use ($inner) { $inner(); };');
    (include "gen$i.php")();
    unlink("gen$i.php");
    gc_collect_cycles();
}

if ($argv[1] == 'nest') Pricing::applyRules([1]);
echo "ready\n";
for ($i = 0; true; ++$i) $argv[1]($i);
