# scripted.rb MODE. It says "ready", and in mode `nest` then its own backtrace.
require "json"
require "monitor"
$stdout.sync = true

class Cart
  def total
    [1].each do |item|
      Cart.price(item)
    ensure
      item.to_s
    end
  end

  def self.price(item)
    "cart" =~ /a/
    catch(:done) { [item].sort_by { rest } }
  end
end

def rest
  puts "ready", JSON.dump(caller_locations(0).map { |at| [at.label, at.path, at.lineno] }); sleep
end

def fib(n) = n < 2 ? n : fib(n - 1) + fib(n - 2)

def work(_)
  words = (1..500).map { |i| (i * 2_654_435_761 % 10**9).to_s(36) }
  JSON.parse(JSON.dump(words.sort_by { |word| word.reverse }.grep(/[a-c]{2}/)))
  fib(20)
end

def churn(i)
  holder = Class.new
  holder.class_eval("def inner#{i} = 20000.times { [1] }\ndef outer#{i} = inner#{i}", "gen#{i}.rb")
  holder.new.send("outer#{i}")
  GC.compact if i % 50 == 0
end

def start(name, &body) = Thread.new(&body).tap { |thread| thread.name = name }

def deadlock
  first, second, met = Mutex.new, Monitor.new, Queue.new
  one = start("debit-of-the-first-account") { first.synchronize { met.pop; second.synchronize {} } }
  other = start("credit") { second.synchronize { Thread.pass until first.locked?; met << 1; first.lock } }
  start("keeps the VM from noticing") { sleep 600 }
  Thread.pass until first.locked? && met.empty? && one.stop? && other.stop?
  puts "ready"
  one.join
end

mode = ARGV[0]
Cart.new.total if mode == "nest"
deadlock if mode == "deadlock"
2.times { |i| start("busy-#{i}") { loop { work(0) } } } if mode == "threads"
Process.wait if mode == "fork" && fork
puts "ready"
(0..).each { |i| mode == "churn" ? churn(i) : work(i) }
