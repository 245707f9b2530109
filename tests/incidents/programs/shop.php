<?php
// A page with a known fault, or none, as MODE says.

class Pricing {
    static function fetchPrices() {
        return file_get_contents("http://127.0.0.1:{$_SERVER['UPSTREAM']}/");
    }

    static function applyRules($count) {
        for ($total = 0; $count > 0; --$count) $total += strlen(md5("$count"));
        return $total;
    }
}

function openCart() {
    session_id('cart');
    session_start();
}

function exportCart() {
    sleep(600);
}

switch ($_SERVER['MODE']) {
    case 'upstream':
        echo Pricing::fetchPrices();
        break;
    case 'session':
        openCart();
        exportCart();
        break;
    case 'endless':
        echo Pricing::applyRules(PHP_INT_MAX);
        break;
    default:
        echo Pricing::applyRules(2000);
}
