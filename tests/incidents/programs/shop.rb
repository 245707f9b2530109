# shop.rb HANDLER PORT [UPSTREAM]: a server with a known fault, or none. It says "ready".
require "monitor"
require "net/http"

MODE, PORT, BEHIND = ARGV
CACHE, LEDGER, MET = Mutex.new, Monitor.new, Queue.new

def refresh_cache
  CACHE.synchronize do
    MET << 1
    Net::HTTP.new("127.0.0.1", BEHIND, nil).get("/")
  end
end

def get_item = CACHE.synchronize {}
def check_email = ("a" * 60 + "!@").match?(/^(a+)+\1@/)
def render = (1..2000).sum { |i| i.to_s.size }

def transfer
  CACHE.lock
  MET.pop
  LEDGER.enter
end

def refund
  LEDGER.enter
  Thread.pass until CACHE.locked?
  MET << 1
  CACHE.lock
end

def serve(client)
  while (line = client.gets)
    next unless line == "\r\n"
    send(MODE)
    client.write("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
  end
rescue SystemCallError
  client.close
end

Thread.new { refresh_cache } && MET.pop if MODE == "get_item"
Thread.new { transfer } && Thread.new { refund } if MODE == "deadlock"
server = TCPServer.new("127.0.0.1", PORT)
clients = Queue.new
8.times { Thread.new { loop { serve(clients.pop) } } }
$stdout.sync = true
puts "ready"
loop { clients << server.accept }
