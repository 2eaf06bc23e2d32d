# frozen_string_literal: true

# Loaded into a confirming run, after trace.rb: leaves out the facts and the fact files that reduction.json says.
module LinuxaidAgents
  REDUCTION = JSON.parse(File.read(File.join(__dir__, 'reduction.json'))).transform_values(&:to_set)

  # Shortens the one list of facts that the catalog is compiled from. Whoever asks Facter later gets them all.
  module FewerFacts
    def resolve(*)
      # As in an ERB template, any sign may be written as an underscore.
      plain = ->(name) { name.downcase.gsub(/\W/, '_') }
      wanted = REDUCTION['facts'].to_set(&plain)
      Facter::FactLoader.instance.define_singleton_method(:load) do |*arguments|
        singleton_class.remove_method(:load)
        super(*arguments).select { wanted.include?(plain[_1.name]) || wanted.include?(plain[_1.name[/[^.]*/]]) }
      end
      super
    end
  end

  # Leaves out files of custom facts.
  module FewerFiles
    def load_file(path)
      super unless REDUCTION['skippedFiles'].include?(path)
    end
  end

  # Ruby merges one hash into another without calling any of its methods, but it does ask each key for its hash.
  class Tripwire < Array
    def hash
      TRACE[:read] << ALL
      super
    end
  end

  # Puts that key among the facts, and checks that it works.
  module Trip
    def set_facts(facts)
      return super if facts.frozen?

      facts[Tripwire.new] = nil
      TRACE[:read].clear
      {}.merge(facts)
      raise 'This Ruby copies facts unseen' unless TRACE[:read].include?(ALL)

      super
    end
  end

  # Code of the control repo that asks for the mode may act otherwise in an enforcing run.
  def self.note_mode_asked_by(place)
    TRACE[:read] << ALL if place.start_with?(CODE)
  end

  # For resources.
  module ModeOfResource
    %i[noop? noop].each do |name|
      define_method(name) do
        LinuxaidAgents.note_mode_asked_by(caller(1, 1).first)
        super()
      end
    end
  end

  # For `Puppet[:noop]` and `Puppet.settings[:noop]`.
  module ModeOfRun
    def [](name)
      LinuxaidAgents.note_mode_asked_by(caller(1, 1).first) if name.to_s == 'noop'
      super
    end
  end

  Puppet::Type.prepend(ModeOfResource)
  [Puppet.singleton_class, Puppet::Settings].each { _1.prepend(ModeOfRun) }
  Puppet::FacterImpl.prepend(FewerFacts)
  LegacyFacter::Util::Loader.prepend(FewerFiles)
  Puppet::Parser::Scope.prepend(Trip)
end
